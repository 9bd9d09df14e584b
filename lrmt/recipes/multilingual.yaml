# One transformer for a group of languages, trained from scratch.
#   lrmt train multilingual group=italic --train nllb-seed --dev flores200:dev --test flores200:devtest
#   lrmt train multilingual languages=ind,jav,sun --train table.csv
method: multilingual

languages: []  # the first is the pivot, unless there is a source or a group
group:  # italic or indo-aryan, each with English as its pivot
pairs: pivot  # learn each language with the pivot; `all` learns every two languages
scored_pairs: pivot  # the pairs that get scores and an entry in best.json; or `all`

# A named set, a table with a column a language, a folder with a file a language, a path such as
# data/train.{language}, {path: ..., columns: {L: HEADER, ...}}, or a list of these.
train:
dev:  # a pair that it lacks is held out of train
test:  # the same
held_out_pairs: 1000  # at most, for each of the two; never more than a tenth of train
dev_pairs: 200  # translated in each direction
seed: 0

lexicon:  # word pairs, learned like sentence pairs
monolingual: {}  # by language, as in {fur: news.txt}; learned by denoising

preset: auto  # cpu, bilingual or multilingual; auto is multilingual where the cluster has a GPU, else cpu

# Any other key overrides the preset; docs/neural.md and docs/training-loop.md list them. For example:
# minutes: 40
# temperature: 5
# decoding: {beam_size: 5}
