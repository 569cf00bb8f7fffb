"""The same rounds of federated averaging, in each framework that Hansa is measured against."""
