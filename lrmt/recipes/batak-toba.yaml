# NLLB-600M fine-tuned as in Samuel and Ali (2024), "Batak Toba language-Indonesian machine translation with
# transfer learning using no language left behind". One model a direction: swap source and target for the other.
# The paper's data is NusaTranslation's btk. NLLB is for non-commercial use (CC BY-NC 4.0).
#   lrmt train batak-toba --train btk-train.csv --dev btk-valid.csv --test btk-test.csv
method: nllb
model: facebook/nllb-200-distilled-600M
source: btk
target: ind
directions: forward

related: ind  # the paper gave Batak no token of its own
add_characters: false
max_tokens: 64

batch_sentences: 4
steps: 8250
schedule: linear
warmup_steps: 825
learning_rate: 5e-5
betas: [0.9, 0.999]
epsilon: 1e-8
weight_decay: 0.3  # not of biases and norms
label_smoothing: 0
eval_steps: 1650  # one pass over the paper's 6,600 pairs
select_by: last
patience:

decoding:
  split_sentences: false  # the paper translates each text in one piece
