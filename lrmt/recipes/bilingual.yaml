# A transformer for one language pair, trained from scratch in both directions.
#   lrmt train bilingual minutes=20 --train pairs.csv --source eng --target ban
method: bilingual

# The data options of the command line can stand here instead.
source:
target:
train:  # a corpus, {path: ..., columns: "SRC,TGT"}, or a list of these
dev:  # if empty, held out of train
test:  # the same
held_out_pairs: 1000  # at most, for each of the two; never more than a tenth of train
seed: 0

lexicon:  # word pairs, learned like sentence pairs
monolingual: {}  # by language, as in {ban: news.txt}; learned by denoising

preset: auto  # cpu, bilingual or multilingual; auto is bilingual where the cluster has a GPU, else cpu
directions: both  # or forward

# Any other key overrides the preset; docs/neural.md and docs/training-loop.md list them. For example:
# minutes: 20
# width: 256
# decoding: {beam_size: 5}
