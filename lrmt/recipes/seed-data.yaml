# What more seed data gains: a model on each of three nested parts of it (Maillard et al. 2023, section 4.2).
#   lrmt train seed-data --train nllb-seed --dev flores200:dev --test flores200:devtest --source eng --target ban
# With public=CORPUS: that alone, with each part of the seed data, and the seed data alone.
method: study

source:  # with more languages, the pivot
target:
languages: []  # more of them: each gets its own models, unless the model is multilingual
group:  # italic or indo-aryan
train:  # the seed data: any corpus that `lrmt recipe multilingual` describes
public:  # data that existed before
dev:  # if empty, held out of train
test:  # the same
dev_pairs: 200  # translated in each direction
seed: 0

sizes: [1000, 3000, all]  # one added later is the only one trained
model:  # any training recipe without its data, as in model.minutes=10
  method: bilingual
per_trial: {}  # other settings by label, as in {1k: {minutes: 3}}
parallel_trials:  # if empty, as many as the cluster has room for
