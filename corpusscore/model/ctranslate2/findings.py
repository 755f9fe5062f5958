"""What a user should know of a converted model's weights."""

from dataclasses import replace

from corpusscore.findings import Finding
from corpusscore.model.ctranslate2.vocabulary import Vocabulary
from corpusscore.model.transformer import Transformer
from corpusscore.model.weights import weight_findings

TOKENS_NAMED = 5
# How each way of storing the weights adds to the values that are not finite.
SPREADS = {
    "int8": "One bad value makes its whole row NaN in int8.",
    "int16": "One bad value makes its whole tensor NaN in int16.",
    "float16": "A value beyond 65,504 becomes infinite in float16.",
}


def findings_on_weights(
    transformer: Transformer, stored_as: str, source: Vocabulary, target: Vocabulary
) -> list[Finding]:
    """That weights are not finite, and that they were not stored in fp32."""
    findings = [
        _with_tokens(each, transformer, source, target) for each in weight_findings(transformer.weights())
    ]
    if stored_as == "float32":
        return findings
    done = f"were quantised to {stored_as}" if stored_as.startswith("int") else f"are stored in {stored_as}"
    message = f"The model's weights {done}, so its losses may differ a little from those of the checkpoint."
    if findings and stored_as in SPREADS:
        message += f" {SPREADS[stored_as]} To see what training did, convert with --quantization float32."
    return [*findings, Finding("quantised_weights", message, {"dtype": stored_as})]


def _with_tokens(
    finding: Finding, transformer: Transformer, source: Vocabulary, target: Vocabulary
) -> Finding:
    """The finding on weights that are not finite, with the tokens whose embeddings they are, if not all."""
    tokens = []
    for name, vocabulary in (("encoder.embedding.weight", source), ("decoder.embedding.weight", target)):
        if name in finding.tensors:
            broken = ~transformer.get_parameter(name).isfinite().all(1)
            tokens += (
                [] if broken.all() else [vocabulary.tokens[row] for row in broken.nonzero()[:, 0].tolist()]
            )
    if not tokens:
        return finding
    named = ", ".join(map(repr, tokens[:TOKENS_NAMED]))
    more = f" and {len(tokens) - TOKENS_NAMED:,} more" if len(tokens) > TOKENS_NAMED else ""
    message = f"{finding.message} Tokens with a broken embedding: {named}{more}."
    return replace(finding, message=message, details={**finding.details, "tokens": tokens})
