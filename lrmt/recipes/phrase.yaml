# Phrase-based statistical MT in both directions: a minute or so on a laptop, and no GPU.
#   lrmt train phrase --train pairs.csv --source ind --target jav
method: phrase

# The data options of the command line can stand here instead.
source:
target:
train:  # a corpus, {path: ..., columns: "SRC,TGT"}, or a list of these
dev:  # if empty, held out of train
test:  # the same
held_out_pairs: 1000  # at most, for each of the two; never more than a tenth of train
seed: 0  # of that draw

lexicon:  # word pairs, in the form of any corpus
monolingual: {}  # more text for the language models, by language: {jav: news.txt}

lm_order: 4  # of the Kneser-Ney language model
tuning_rounds: 4  # each translates the dev pairs once; 0 keeps the starting weights
tuning_pairs: 1000  # of a larger dev set, this many are used
search:
  beam: 20  # partial translations kept for each number of translated words
  reordering_words: 6  # how far the decoder may run ahead of a skipped word; 0 keeps phrases in order
