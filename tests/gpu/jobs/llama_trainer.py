"""Tunes a Llama of 1.2B under Trainer on rows of 2,048 tokens. With a batch of 16 it is too large for 80 GB."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "num_key_value_heads": 8}
with torch.device("cuda"):
    model = LlamaForCausalLM(LlamaConfig(vocab_size=128256, tie_word_embeddings=True, **sizes))
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(128256, (64, 2048))]
quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True}
arguments = TrainingArguments("out", per_device_train_batch_size=int(sys.argv[1]), bf16=True, max_steps=3, **quiet)
Trainer(model, arguments, train_dataset=rows).train()
