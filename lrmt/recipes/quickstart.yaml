# A small sweep that runs on a laptop in a minute or two, on the packaged, model-written sample.
# It shows the whole path; a model this small does not really know Javanese.
# docs/sweep.md lists every key. Change one with KEY=VALUE, as in budgets=0,512.

models: [HuggingFaceTB/SmolLM2-135M-Instruct]  # hub names or folders

languages: [Javanese]  # the low-resource languages
partners: [English]    # each is translated to and from these
directions: both       # or: into, from

corpora:
  - label: parallel
    kind: parallel     # or: monolingual, instruction
    path: sample:train

test: sample:test
dev: sample:dev        # the winner is chosen on this

budgets: [0, 128, 512, 1024]  # tokens of whole examples
orders: [first]               # first-k; add `random` for random-k
repeats: 1

decoding:
  temperature: 0
  max_tokens_per_byte: 0.75  # ends a small model's loops; remove it for a target in another script
