"""One side of `language_models`: it runs a round for each line that it reads, and reports it."""

import contextlib
import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from benchmarks.peers.torch_steps import compiled

Batch = dict[str, torch.Tensor]
Cohort = list[list[Batch]]
Round = Callable[[Cohort, int], float]

CLIENTS = 2
RATE = 1e-4


def load(name: str, dtype: torch.dtype) -> Any:
    """A frozen base has the dtype. Whatever trains is float32."""
    if name.endswith("uncased"):
        return transformers.AutoModelForSequenceClassification.from_pretrained(name).train()
    base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype, use_cache=False)
    lora = peft.LoraConfig(r=8, task_type="CAUSAL_LM", fan_in_fan_out="gpt2" in name)
    return peft.get_peft_model(base, lora).train()


def cohort_of(module: Any, steps: int, rows: int, length: int, is_ragged: bool) -> Cohort:
    """Ragged lengths are uniform from an eighth of `length`, and padded to a batch's longest."""
    draws = torch.Generator().manual_seed(0)

    def batch() -> Batch:
        lengths = torch.randint(
            length // 8 if is_ragged else length, length + 1, (rows, 1), generator=draws
        )
        mask = (torch.arange(int(lengths.max())) < lengths).long()
        ids = torch.randint(module.config.vocab_size, mask.shape, generator=draws) * mask
        labels = ids.masked_fill(mask == 0, -100) if module.can_generate() else ids[:, 0] % 2
        return {"input_ids": ids, "attention_mask": mask, "labels": labels}

    return [[batch() for _ in range(steps)] for _ in range(CLIENTS)]


def torch_round(module: Any, is_compiled: bool, autocasts: bool) -> Round:
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    server = [parameter.detach().clone() for parameter in trained]
    call = compiled(module) if is_compiled else module

    def run(cohort: Cohort, threads: int) -> float:
        nonlocal server
        torch.set_num_threads(threads)
        sums, losses = [torch.zeros_like(weight) for weight in server], []
        for client in cohort:
            torch._foreach_copy_([parameter.data for parameter in trained], server)
            optimizer = torch.optim.AdamW(trained, RATE, fused=True)
            for batch in client:
                with torch.autocast("cpu") if autocasts else contextlib.nullcontext():
                    loss = call(**batch).loss
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                losses.append(loss.item())
            torch._foreach_add_(sums, [x.data for x in trained], alpha=1 / len(cohort))
        server = sums
        return float(sum(losses) / len(losses))

    return run


def hansa_round(module: Any, example: Batch, autocasts: bool) -> Round:
    import hansa
    from hansa.learning import algorithms, models

    precision = "bfloat16" if autocasts else "float32"
    model = models.from_torch_module(module, example, precision=precision)
    process = algorithms.build_weighted_fed_avg(model, lambda x: torch.optim.AdamW(x, RATE))
    state, present = process.initialize(), 0

    def run(cohort: Cohort, threads: int) -> float:
        nonlocal state, present
        if threads != present:
            hansa.backends.native.set_execution_context(threads=threads, engine="native")
            present = threads
        state, metrics = process.next(state, cohort)
        return float(metrics["client_work"]["train"]["loss"])

    return run


def main() -> None:
    name, form, precision, steps, rows, length = sys.argv[1:]
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    module = load(name, getattr(torch, precision))
    cohorts = [cohort_of(module, int(steps), int(rows), int(length), x) for x in (False, True)]
    autocasts = precision == "bfloat16" and not module.can_generate()
    start = time.process_time()
    if form == "hansa":
        run = hansa_round(module, cohorts[0][0][0], autocasts)
    else:
        run = torch_round(module, form == "compiled", autocasts)
    setup = time.process_time() - start
    del module
    for line in sys.stdin:
        is_ragged, cores = json.loads(line)
        for thread in Path("/proc/self/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)
        cohort = cohorts[is_ragged]
        clock = time.process_time if len(cores) == 1 else time.perf_counter
        start = clock()
        loss = run(cohort, len(cores))
        seconds = clock() - start
        tokens = sum(int(batch["attention_mask"].sum()) for client in cohort for batch in client)
        peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text("ascii"))[0]
        report = {"rate": tokens / seconds, "loss": loss, "peak": 1024 * int(peak), "setup": setup}
        print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
