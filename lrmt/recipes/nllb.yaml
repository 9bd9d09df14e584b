# Fine-tune NLLB-200, and score it beside the model as it was. NLLB is for non-commercial use (CC BY-NC 4.0).
#   lrmt train nllb related=ind --train pairs.csv --source ind --target bbc
method: nllb

# The data options of the command line can stand here instead.
source:
target:
train:  # a corpus, {path: ..., columns: "SRC,TGT"}, or a list of these
dev:  # if empty, held out of train
test:  # the same
directions: both  # in one model; or forward

model: facebook/nllb-200-distilled-600M  # or a folder in the Hugging Face layout
related:  # the language from which a new one starts, or {bbc: ind, ...}; if empty, a guess that the report names
add_characters: true  # those of the training text that NLLB's vocabulary lacks
max_tokens:  # if set, training sentences are cut to this
zero_shot: true  # also score the model as it was
lora_rank: 0  # 0 trains every weight; 16 takes about two fifths of the memory

epochs: 10  # at most; `steps` takes its place, and `minutes` also ends training
batch_tokens: 2048  # source and target, in a step
schedule: linear
warmup_steps: 100
learning_rate:  # if empty, 1e-4 for the whole model and 5e-4 with LoRA
weight_decay: 0.01
dropout: 0.1
label_smoothing: 0.1
eval_steps: 200  # the checkpoint with the least dev loss is kept
patience: 5  # dev scores without a new best

decoding:
  beam_size: 4
