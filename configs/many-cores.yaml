# A larger reference model than the CPU presets train, for a server with many cores and no GPU.
# The presets are sized for a laptop; training and scoring with this one cost several times as much.
#
#     corpusscore score train.en train.de -o run --config configs/many-cores.yaml

preset: thorough

# More distinct pairs, so that the longer training does not learn the sample by heart.
sample_pairs: 300000

recipe:
  vocabulary: 8000
  width: 256
  heads: 4
  feed_forward: 1024
  token_budget: 12000000
  step_tokens: 4096
