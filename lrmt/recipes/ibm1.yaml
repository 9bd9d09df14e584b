# IBM Model 1 with an add-one bigram language model, as in the Bhinneka Korpus paper (Lopo and Tanone, 2024).
# It is a baseline: the recipe "phrase" translates better.
#   lrmt train ibm1 --train pairs.csv --source ind --target day
method: ibm1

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

iterations: 25  # of expectation maximisation
start: positions  # from the words' relative positions; "uniform" gives the table of NLTK's IBMModel1
lm_weight: 0.1  # of the language model's log probability, beside the table's 1
