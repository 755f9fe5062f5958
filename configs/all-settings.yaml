# Every setting that `--config` takes. As it stands this file changes nothing: uncomment what you need.
#
#     corpusscore score train.en train.de -o run --config configs/all-settings.yaml
#
# An option on the command line wins over the file. An unknown name is an error.

preset: default   # fast, default or thorough; each is sized for the device
seed: 0           # the same input and seed give the same table

# max_length: 100000      # words a side, or a checkpoint's tokens; a longer pair is too_long
# sample_pairs: 50000     # fit on at most this many pairs (default: the preset's)
# group_by: domain        # a column: each pair is compared with those of its own group

# A folder from `corpusscore train`, or a pretrained checkpoint. Without one, a model is trained.
# model: Helsinki-NLP/opus-mt-en-de
# reverse_model: Helsinki-NLP/opus-mt-de-en
# source_prefix: "translate English to German: "   # for T5
# prompt: "Translate from {source_lang} to {target_lang}: {source}"   # for a decoder-only model
# tokenizer: [source.spm, target.spm]   # for a CTranslate2 folder; or one for both sides, or none

# A multilingual sentence encoder that finds more of the subtle noise. It needs the `encoder` extra.
# encoder: sentence-transformers/LaBSE

# Changes to the preset's reference model. What is left out keeps the preset's value.
# The sizes are upper limits: a small corpus gets a smaller model.
recipe:
  # vocabulary: 8000        # SentencePiece pieces, shared by the two languages; at least 320
  # width: 256              # a multiple of twice the heads
  # heads: 4
  # feed_forward: 1024
  # encoder_layers: 2
  # decoder_layers: 2
  # token_budget: 5000000   # training stops after this many target tokens, both directions counted,
  # max_epochs: 2           # or after this many passes over the sample
  # step_tokens: 4096       # target tokens in one step of the optimiser
  # learning_rate: 0.01
