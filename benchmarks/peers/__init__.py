"""The programs that the benchmark times: Hansa and its peers. Each runs in its own environment."""
