# Translation and the denoising of monolingual text, learned together (Maillard et al. 2023, appendix E).
#   lrmt train denoising monolingual.ban=news.txt --train pairs.csv --source eng --target ban
# Every key of `lrmt recipe back-translation` works here too.
method: study

source:
target:
train:
dev:
test:
monolingual: {}  # by language

sizes: [all]
model:
  method: bilingual
denoising: true
back_translation:
  rounds: 0  # 1 compares the two uses of the text
