# Settings for training from scratch. A recipe's own keys override its preset.
presets:
  # For a few thousand pairs and no GPU.
  cpu:
    encoder_layers: 2
    decoder_layers: 3
    width: 128
    ffn_width: 384
    heads: 4
    dropout: 0.05
    vocabulary: 1500
    subword_dropout: 0.05
    alignment_weight: 0.5
    fragments: 0.4
    copies: 0.1
    epochs: 12
    min_steps: 700  # with fewer, this model does not yet follow its source
    batch_tokens: 3000
    sorted_tokens: 3000
    optimizer: muon
    learning_rate: 0.004
    weight_decay: 0.05
    schedule: linear
    warmup_steps: 60
    # The rate falls to zero, so the last weights are the best, although dev loss may turn up before.
    select_by: last
    eval_steps: 300
    validation_rows: 400
    decoding: {no_repeat_ngram_size: 6, length_ratio: 2.0}
    # What the multilingual method changes.
    multilingual:
      temperature: 5
      vocabulary: 3000

  # The sizes, dropout and batches are those of Maillard et al. (2023). The paper gives none of the rest.
  bilingual:
    encoder_layers: 6
    decoder_layers: 6
    width: 512
    heads: 8
    dropout: 0.3
    batch_tokens: 130000
    shared_model: false
    minutes: 720
    ffn_width: 2048
    vocabulary: 4000
    learning_rate: 0.001
    warmup_steps: 400
    eval_steps: 50
    average_checkpoints: 5

  multilingual:
    encoder_layers: 12
    decoder_layers: 12
    width: 1024
    heads: 8
    dropout: 0.1
    batch_tokens: 524000
    minutes: 2880
    ffn_width: 4096
    vocabulary: 32000
    temperature: 5
    learning_rate: 0.001
    warmup_steps: 4000
    eval_steps: 250
    average_checkpoints: 5

# The paper's groups, the pivot first.
groups:
  italic: [eng, fur, lij, lmo, scn, srd, vec, cat, ita, spa]
  indo-aryan: [eng, bho, hne, kas_Deva, mag, hin, ben]
