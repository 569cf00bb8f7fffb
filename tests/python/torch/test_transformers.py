"""Hugging Face's models, from small configurations, on batches as a collator gives them."""

import pytest
import torch

from hansa.learning import models
from tests.python.torch.test_lengths import assert_trains_alike, ids

hub = pytest.importorskip("transformers")

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 4, "vocab_size": 9}
STILL = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0, "intermediate_size": 24}


def bert():
    return hub.BertForSequenceClassification(
        hub.BertConfig(max_position_embeddings=12, **SMALL, **STILL)
    )


def gpt2():
    still = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
    return hub.GPT2LMHeadModel(hub.GPT2Config(n_positions=12, **SMALL, **still))


def llama():
    return hub.LlamaForCausalLM(
        hub.LlamaConfig(num_key_value_heads=2, intermediate_size=24, **SMALL)
    )


def t5():
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 1, "num_heads": 2, "vocab_size": 9}
    return hub.T5ForConditionalGeneration(
        hub.T5Config(dropout_rate=0.0, decoder_start_token_id=0, **sizes)
    )


def own_loss(module, batch):
    return module(**batch).loss


@pytest.mark.parametrize("make", [bert, gpt2, llama, t5])
def test_a_language_model_on_batches_of_different_lengths(make):
    def batch(rows, length):
        tokens, mask = ids(rows, length), torch.ones(rows, length, dtype=torch.int64)
        mask[0, length // 2 + 1 :] = 0
        others = {bert: ids(rows, below=2), t5: ids(rows, 16 - length)}
        labels = others.get(make, tokens.masked_fill(mask == 0, -100))
        return hub.BatchEncoding({"input_ids": tokens, "attention_mask": mask, "labels": labels})

    module, batches = make(), [batch(4, 12), batch(1, 7), batch(3, 2)]
    assert_trains_alike(models.from_torch_module(module, batches[0]), module, batches, own_loss)


def test_a_vision_transformer():
    module = hub.ViTForImageClassification(
        hub.ViTConfig(image_size=8, patch_size=4, **SMALL, **STILL)
    )
    batches = [{"pixel_values": torch.randn(n, 3, 8, 8), "labels": ids(n, below=2)} for n in (4, 1)]
    assert_trains_alike(models.from_torch_module(module, batches[0]), module, batches, own_loss)
