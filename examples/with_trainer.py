"""Hugging Face's Trainer, on a Dataset. Kill it, and run it again: it seeks to where it was.

python examples/with_trainer.py checkpoints/
"""

import sys
from pathlib import Path

from transformers import GPT2Config, GPT2LMHeadModel, TrainingArguments, set_seed

from runtime.data import Dataset
from runtime.data.huggingface import Trainer


def tokenize(number: int) -> dict[str, list[int]]:
    tokens = list(f"{number} doubled is {2 * number}.".encode())
    return {"input_ids": tokens, "labels": tokens}


if __name__ == "__main__":
    set_seed(0)
    folder = Path(sys.argv[1])
    sizes = {"vocab_size": 256, "n_embd": 32, "n_layer": 1, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    rows = Dataset.range(100_000).shuffle(seed=1).map(tokenize).pack(64, eos_id=0)
    arguments = TrainingArguments(folder, max_steps=60, save_steps=20, report_to=[])
    is_resuming = any(folder.glob("checkpoint-*/trainer_state.json"))
    Trainer(model, arguments, train_dataset=rows).train(resume_from_checkpoint=is_resuming)
    print(f"weights sum to {model.lm_head.weight.sum():.8f}")
