"""Generates with a Llama of 6.7B from prompts of 1,024 tokens. With a batch of 128 it is too large for 80 GB."""

import sys

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(LlamaConfig(), dtype=torch.bfloat16).eval()
prompts = torch.randint(3, 32000, (int(sys.argv[1]), 1024)).cuda()
model.generate(prompts, attention_mask=torch.ones_like(prompts), min_new_tokens=8, max_new_tokens=8, pad_token_id=0)
