# Monolingual text, translated backwards and learned as pairs (Maillard et al. 2023, section 4.4).
#   lrmt train back-translation monolingual.ban=news.txt --train pairs.csv --source eng --target ban
# Every key of `lrmt recipe seed-data` works here too.
method: study

source:
target:
train:
public:
dev:
test:

monolingual: {}  # by language; it helps the directions into that language
unused_seed: []  # languages whose sentences in train beyond a trial's size count as monolingual text
filter_language: true  # drop sentences that look more like another language of the study
other_languages: {}  # samples of further languages to drop, as in {ind: indonesian.txt}
max_monolingual: 2000000  # sentences in each language

sizes: [all]
augment: []  # the trials that get the text, by label; if empty, the largest, and public data alone
model:
  method: bilingual
back_translation:
  rounds: 1  # each later round translates with the model of the round before
  backward: own  # or a method such as phrase, {method: ..., ...}, a run folder, or a list to compare
  replicas:  # Ray actors that translate; if empty, a cluster's GPUs for a large job, else this process
denoising: false  # also train on the same text by denoising
baselines: true  # false skips the trials without the text, where no other needs them
