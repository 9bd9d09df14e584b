"""The peer of serving.py: a plain FastAPI handler that calls `generate` for each request.

python benchmarks/serving_peer.py CHECKPOINT PORT OUTPUT_TOKENS BEAM
"""

import sys
import threading

import torch
import uvicorn
from fastapi import FastAPI
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from lrmt.engines.shared_prefix.kernels import has_fast_bfloat16

checkpoint, port, output_tokens, beam = sys.argv[1], *map(int, sys.argv[2:])
tokenizer = AutoTokenizer.from_pretrained(checkpoint, src_lang="eng_Latn")
device = "cuda" if torch.cuda.is_available() else "cpu"
on_cpu = torch.bfloat16 if has_fast_bfloat16(torch.device("cpu")) else torch.float32
dtype = torch.float16 if device == "cuda" else on_cpu
model = AutoModelForSeq2SeqLM.from_pretrained(checkpoint, dtype=dtype).to(device).eval()
model.generation_config.max_length = None
one_at_a_time = threading.Lock()  # or 32 handlers, each with every core, would fight over them
app = FastAPI()


@app.post("/translate")
def translate(request: dict) -> dict:
    with one_at_a_time, torch.inference_mode():
        ids = model.generate(
            **tokenizer(request["q"], return_tensors="pt").to(device),
            forced_bos_token_id=tokenizer.convert_tokens_to_ids("ind_Latn"),
            num_beams=beam,
            min_new_tokens=output_tokens + 1,  # with the language tag
            max_new_tokens=output_tokens + 1,
        )
        return {"translatedText": tokenizer.decode(ids[0], skip_special_tokens=True)}


print(f"Serving at http://127.0.0.1:{port}", flush=True)
uvicorn.run(app, host="127.0.0.1", port=port, log_level="error")
