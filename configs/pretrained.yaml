# Score English-German with a pretrained model in each direction, and train none. Both are downloaded
# on first use. The lexicon and the norms are still fitted on your corpus.
#
#     corpusscore score train.en train.de -o run --config configs/pretrained.yaml

model: Helsinki-NLP/opus-mt-en-de

# Optional. With it, the source is also judged given the target.
reverse_model: Helsinki-NLP/opus-mt-de-en
