"""Hugging Face's models, from small configurations, on batches as a collator gives them."""

import pytest
import torch

from hansa.learning import models
from tests.python.torch.test_bfloat16 import assert_as_close
from tests.python.torch.test_forms import ops_in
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


def vit():
    return hub.ViTForImageClassification(
        hub.ViTConfig(image_size=8, patch_size=4, **SMALL, **STILL)
    )


def own_loss(module, batch):
    return module(**batch).loss


def batch_for(make, rows, length):
    if make is vit:
        return {"pixel_values": torch.randn(rows, 3, 8, 8), "labels": ids(rows, below=2)}
    tokens, mask = ids(rows, length), torch.ones(rows, length, dtype=torch.int64)
    mask[0, length // 2 + 1 :] = 0
    others = {bert: ids(rows, below=2), t5: ids(rows, 16 - length)}
    labels = others.get(make, tokens.masked_fill(mask == 0, -100))
    return {"input_ids": tokens, "attention_mask": mask, "labels": labels}


FUSED = "HansaAttention", "HansaNormalize", "HansaRotate", "HansaGelu", "HansaGeluTanh", "HansaSilu"
COUNTS = {
    bert: [1, 3, 0, 1, 0, 0],
    gpt2: [1, 3, 0, 0, 1, 0],
    llama: [1, 3, 2, 0, 0, 1],
    t5: [3, 7, 0, 0, 0, 0],
    vit: [1, 3, 0, 1, 0, 0],
}


@pytest.mark.parametrize("make", COUNTS)
def test_batches_of_different_lengths(make):
    shapes = [(4, 12), (1, 7), (3, 2), *([] if make is t5 else [(2, 1), (1, 1)])]
    module, batches = make(), [hub.BatchEncoding(batch_for(make, *shape)) for shape in shapes]
    model = models.from_torch_module(module, batches[0])
    assert_trains_alike(model, module, batches, own_loss)
    assert ops_in(model, *FUSED, part="loss") == COUNTS[make]


@pytest.mark.parametrize("make", [bert, gpt2, llama])
def test_a_frozen_base_moves_no_element(make):
    module = make().requires_grad_(False)
    next(x for x in module.parameters() if x.dim() == 1).requires_grad_()
    model = models.from_torch_module(module, batch_for(make, 4, 12))
    assert ops_in(model, "Transpose") == [0]


@pytest.mark.parametrize("make", COUNTS)
def test_bfloat16_is_as_close_to_float32_as_pytorchs(make):
    batches = [batch_for(make, 4, length) for length in (12, 7, 9, 5, 11, 8)]
    for batch in batches if make is vit else ():
        batch["pixel_values"] = batch["pixel_values"].bfloat16()
    assert_as_close(make(), batches, own_loss)
