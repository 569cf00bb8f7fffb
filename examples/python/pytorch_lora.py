"""Tunes SmolLM2-135M with LoRA on plays, with a client for each speaker, and generates text."""

import argparse
import pathlib

import peft
import torch
import transformers

import hansa


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plays", help='a text file whose paragraphs start with "SPEAKER:"')
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="a name or a folder")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--clients-per-round", type=int, default=4)
    parser.add_argument("--steps", type=int, default=4, help="of each client in a round")
    parser.add_argument("--max-length", type=int, default=128, help="tokens in an example")
    parser.add_argument("--test-fraction", type=float, default=0.01)
    parser.add_argument("--prompt", default="My lord,")
    parser.add_argument("--out", type=pathlib.Path, default="out/plays")
    return parser.parse_args()


def generate(network, tokenizer, prompt):
    inputs = tokenizer(prompt, return_tensors="pt")
    ids = network.generate(
        **inputs, max_new_tokens=30, do_sample=True, top_k=20, pad_token_id=tokenizer.eos_token_id
    )
    return tokenizer.decode(ids[0], skip_special_tokens=True)


def main():
    options = parse_options()
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    plays = hansa.data.read_text(
        options.plays, tokenizer, max_length=options.max_length, test_fraction=options.test_fraction
    )
    print(f"{len(plays.train)} speakers have {sum(map(len, plays.train.values()))} examples")

    def load():
        return transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)

    lora = peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    network = peft.get_peft_model(load(), lora)
    experiment = {
        "rounds": options.rounds,
        "train": {
            "clients_per_round": options.clients_per_round,
            "batch_size": 4,
            "local_steps": options.steps,
            "client_optimizer": {"kind": "adam", "learning_rate": 1e-3},
        },
        "evaluate": {"every": 5},
    }
    model = hansa.learning.models.from_torch_module(network, plays.example_batch())
    result = hansa.train(experiment, model=model, data=plays, out=options.out)

    result.save_adapters(network, options.out / "adapters")
    tuned = peft.PeftModel.from_pretrained(load(), options.out / "adapters")
    print(generate(tuned, tokenizer, options.prompt))


if __name__ == "__main__":
    main()
