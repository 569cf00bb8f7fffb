"""Hugging Face's models in runs, their adapters, and the examples, on tiny local models."""

import json
import pathlib
import re
import runpy
import sys

import numpy as np
import pytest
import torch

import hansa
from hansa.learning import models

hub = pytest.importorskip("transformers")
peft = pytest.importorskip("peft")
tokenizers = pytest.importorskip("tokenizers")

ROOT = pathlib.Path(__file__).parents[3]
WORDS = ["<end>", "<unknown>", "My", "lord", "is", "here", "who", "goes", "there", ".", "?"]
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 11}
PLAY = "".join(
    f"ANN:\nMy lord is here{' here' * n}.\n\nBO:\nwho goes{' there' * n}?\n\n" for n in range(8)
)


def make_tokenizer():
    """As GPT-2's and SmolLM2's, it has no pad token."""
    words = tokenizers.models.WordLevel({word: at for at, word in enumerate(WORDS)}, "<unknown>")
    inner = tokenizers.Tokenizer(words)
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return hub.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<end>", model_input_names=["input_ids", "attention_mask"]
    )


def save(kind, config, folder="base"):
    kind(config).save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)


def llama(**more):
    return hub.LlamaConfig(intermediate_size=24, bos_token_id=0, eos_token_id=0, **SMALL, **more)


def run_example(name, monkeypatch, *options):
    monkeypatch.setattr(sys, "argv", [name, "play.txt", "--model=base", "--out=out", *options])
    runpy.run_path(str(ROOT / "examples" / "python" / name), run_name="__main__")
    return np.genfromtxt("out/metrics.csv", delimiter=",", names=True)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pathlib.Path("play.txt").write_text(PLAY)


SHORT = "--clients-per-round=2", "--test-fraction=0.25"


def test_the_example_with_lora(monkeypatch, capsys):
    save(hub.LlamaForCausalLM, llama())
    metrics = run_example("pytorch_lora.py", monkeypatch, "--rounds=10", *SHORT)
    assert capsys.readouterr().out.splitlines()[-1].startswith("My lord")
    assert metrics["test_loss"][-1] < metrics["test_loss"][4]
    tuned = peft.PeftModel.from_pretrained(
        hub.LlamaForCausalLM.from_pretrained("base"), "out/adapters"
    )
    test = hansa.data.read_text("play.txt", make_tokenizer(), test_fraction=0.25).test
    batches = [
        {k: torch.tensor(v)[None] for k, v in e.items()} for own in test.values() for e in own
    ]
    losses = [tuned(**batch).loss.item() for batch in batches]
    counts = [batch["labels"].numel() - 1 for batch in batches]
    assert metrics["test_loss"][-1] == pytest.approx(np.average(losses, weights=counts), rel=1e-5)


def test_the_example_that_classifies(monkeypatch, capsys):
    config = hub.DistilBertConfig(hidden_dim=24, initializer_range=0.3, **SMALL)
    save(hub.DistilBertModel, config)
    metrics = run_example("pytorch_text_classification.py", monkeypatch, "--rounds=10", *SHORT)
    assert re.fullmatch(r".*: (question|statement)", capsys.readouterr().out.splitlines()[-1])
    assert metrics["test_loss"][-1] < metrics["test_loss"][4]


def test_the_guide():
    save(hub.LlamaForCausalLM, llama(), "tiny")
    page = (ROOT / "docs" / "transformers.md").read_text(encoding="utf-8")
    program = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    records = [{"user": n % 4, "prompt": "who is " * n, "completion": "here"} for n in range(1, 21)]
    pathlib.Path("answers.jsonl").write_text("\n".join(map(json.dumps, records)))
    exec(program.replace("HuggingFaceTB/SmolLM2-135M", "tiny"), names := {})
    assert any(w.any() for name, w in names["tuned"].named_parameters() if "lora_B" in name)


def test_a_classifier_on_a_decoder_keeps_its_head_in_the_adapters():
    """It finds each row's last token by the config's pad id."""
    save(hub.LlamaModel, llama(pad_token_id=9, max_position_embeddings=12))

    def load():
        return hub.AutoModelForSequenceClassification.from_pretrained("base")

    lora = peft.LoraConfig(r=2, target_modules=["v_proj"], task_type="SEQ_CLS")
    module = peft.get_peft_model(load(), lora)
    own = [{"input_ids": [2, 3, 4, 5, 6, 7][:n], "label": n % 2} for n in (6, 2, 3)]
    batch = {"input_ids": torch.tensor([[2, 3, 4, 5]] * 2), "labels": torch.tensor([0, 1])}
    run = {"model": models.from_torch_module(module, batch), "verbose": False}
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    result = hansa.train({"rounds": 2}, data={"a": own}, test=own, **run)
    result.save_adapters(module, "adapters")
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    tuned = peft.PeftModel.from_pretrained(load(), "adapters")
    losses = [
        tuned(torch.tensor([each["input_ids"]]), labels=torch.tensor([each["label"]])).loss.item()
        for each in own
    ]
    assert result.metrics["test_loss"][-1] == pytest.approx(np.mean(losses), rel=1e-5)

    with pytest.raises(ValueError, match=r"example 3: the sequence has 13 tokens.* limit of 12"):
        hansa.train({"rounds": 1}, data={"a": [*own, {"input_ids": [2] * 13, "label": 0}]}, **run)
    with pytest.raises(TypeError, match=r"expected the module that peft.get_peft_model gave"):
        result.save_adapters(load(), "other")


def test_a_masked_language_model_is_not_given_its_answers():
    texts = hansa.data.read_text("play.txt", make_tokenizer())
    module = hub.DistilBertForMaskedLM(hub.DistilBertConfig(hidden_dim=24, **SMALL))
    model = models.from_torch_module(module, texts.example_batch())
    with pytest.raises(ValueError, match="would find the answers in its input"):
        hansa.train({"rounds": 1}, model=model, data=texts)


def test_a_trained_tensor_is_never_left_out_of_the_adapters():
    layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    module = peft.get_peft_model(layers, peft.LoraConfig(r=1, target_modules=["0"]))
    layers[1].bias.requires_grad_()
    batch = torch.ones(2, 2), torch.tensor([0, 1])
    model = models.from_torch_module(module, batch, torch.nn.CrossEntropyLoss())
    result = hansa.train({"rounds": 1}, model=model, data={"a": batch}, verbose=False)
    with pytest.raises(ValueError, match=r"trained \['base_model.model.1.bias'\], which peft's"):
        result.save_adapters(module, "adapters")
    assert not pathlib.Path("adapters").exists()


def test_a_chat_labels_the_answers_by_the_tokenizers_template():
    tokenizer = make_tokenizer()
    tokenizer.chat_template = (
        "{% for m in messages %}{{ '? ' if m.role == 'user' else '. ' }}{{ m.content }} <end> "
        "{% endfor %}{{ '. ' if add_generation_prompt }}"
    )
    turns = [{"role": "user", "content": "who goes"}, {"role": "assistant", "content": "My lord"}]
    pathlib.Path("chat.jsonl").write_text(json.dumps({"messages": turns}))
    (example,) = hansa.data.read_jsonl("chat.jsonl", tokenizer).train["0"]
    assert example["input_ids"].tolist() == [10, 6, 7, 0, 9, 2, 3, 0]
    assert example["labels"].tolist() == [-100] * 5 + [2, 3, 0]
