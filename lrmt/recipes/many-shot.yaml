# The experiment of "Beyond Many-Shot Translation: Scaling In-Context Demonstrations For Low-Resource
# Machine Translation" (Salim et al.). See its cost first: lrmt sweep many-shot --plan
# docs/sweep.md lists every key.

models:
  - name: Qwen/Qwen2.5-7B-Instruct-1M  # past 262,144 tokens it runs with Dual Chunk Attention
  - name: nvidia/Llama-3.1-Nemotron-8B-UltraLong-1M-Instruct

languages: [Javanese, Sundanese]  # the low-resource languages
partners: [English, Indonesian]   # each is translated to and from these
directions: both                  # or: into, from

# A path is a file, two aligned files with a comma between them, a URI or a named set.
# {language} stands for each language's code (jav, sun), and {partner} for each partner's (eng, ind).
corpora:
  - label: unsupervised
    kind: monolingual
    path: cc100
  - label: instructions
    kind: instruction
    path: alpaca
  # The synthetic pairs are the only files to make first; docs/corpora.md gives the commands.
  - label: supervised (English)
    kind: parallel
    reference: English
    path: synthetic/{language}.parquet
  - label: supervised (Indonesian)
    kind: parallel
    reference: Indonesian
    path: synthetic/{language}.parquet

# Or one table with a column for each language, or files such as test.{partner},test.{language}
test: flores-plus:devtest  # gated; flores200:devtest is open
dev: flores-plus:dev       # the winner is chosen on this
dev_sentences: 200

# Tokens of whole examples. The top one is clipped to what the model's window holds.
budgets: [0, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 65536, 131072, 262144, 524288, 1048576]
orders: [first, random]
repeats: 5

decoding:
  temperature: 0.7
  max_tokens: 512
  seed: 0

comet: true            # COMET-22 beside chrF++ and BLEU
early_stopping: false  # true ends a ladder that has stopped gaining on dev

cluster:
  device: gpu          # or cpu; the number and size of the GPUs are read from the cluster
