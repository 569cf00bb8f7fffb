#include "hansa/sites/sum_terms.h"

#include "hansa/sites/digest.h"

namespace hansa::sites {

std::string work_digest(const wire::Task& task, std::span<const Tensor> broadcast) {
  Digest digest("hansa sites 1: work");
  digest.add(task.program()).add(std::to_string(task.stage()));
  for (const Tensor& tensor : broadcast) digest.add_tensor(tensor);
  return digest.hex();
}

rpc::SumContext sum_context(wire::Task task, const std::string& work) {
  task.clear_state();
  return {task.run(),
          task.round(),
          task.attempt(),
          {task.roster().begin(), task.roster().end()},
          Digest("hansa sites 1: terms").add(task.SerializeAsString()).add(work).hex()};
}

wire::KeyOffer to_wire(const rpc::KeyOffer& offer) {
  wire::KeyOffer message;
  message.set_site(offer.site);
  message.set_public_key(offer.public_key);
  message.set_signature(offer.signature);
  return message;
}

rpc::KeyOffer from_wire(const wire::KeyOffer& offer) {
  return {offer.site(), offer.public_key(), offer.signature()};
}

}  // namespace hansa::sites
