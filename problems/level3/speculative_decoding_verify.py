"""Accepts or rejects a draft model's tokens so that speculative decoding samples from the target model.

With p the target's softmax and q the draft's, tokens are accepted in order while uniform < p / q. One more
token is then drawn: from max(p - q, 0) at the first rejection, or from the target's last p if there was none.
It is the token whose weight over its exponential noise is largest. The places after it hold -1.

target_logits [batch, 5, vocabulary], draft_logits [batch, 4, vocabulary], drafted: int64 [batch, 4],
uniform [batch, 4], exponential [batch, vocabulary] -> (tokens: int64 [batch, 5], accepted: int64 [batch])
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
# The drafted tokens are samples of the draft logits, and the noise is a divisor.
INPUT_RANGES = {"draft_logits": "as drawn", "uniform": (0, 1), "exponential": "as drawn"}
DRAFTED = 4


class Model(nn.Module):
    def forward(self, target_logits, draft_logits, drafted, uniform, exponential):
        batch, steps = drafted.shape
        log_p, log_q = target_logits.log_softmax(-1), draft_logits.log_softmax(-1)
        log_ratio = (log_p[:, :-1] - log_q).gather(2, drafted[..., None]).squeeze(2)
        accepted = (uniform.log() < log_ratio).cumprod(1).sum(1)

        sequences, stop = torch.arange(batch, device=drafted.device), accepted[:, None]
        p = log_p[sequences, accepted].exp()
        q = log_q[sequences, accepted.clamp(max=steps - 1)].exp() * (stop < steps)
        extra = ((p - q).relu() / exponential).argmax(-1, keepdim=True)

        kept = nn.functional.pad(drafted, (0, 1))
        kept = kept.masked_fill(torch.arange(steps + 1, device=drafted.device) > stop, -1)
        return kept.scatter(1, stop, extra), accepted


def get_inputs():
    batch = popcorn_pri.dim("batch", 384, small=96)
    vocabulary = popcorn_pri.dim("vocabulary", 32000, small=200)
    target_logits = torch.randn(batch, DRAFTED + 1, vocabulary).mul_(2)
    draft_logits = torch.randn(batch, DRAFTED, vocabulary).mul_(0.6).add_(target_logits[:, :-1])
    drafted = torch.multinomial(draft_logits.flatten(0, 1).softmax(-1), 1).view(batch, DRAFTED)
    exponential = torch.empty(batch, vocabulary).exponential_()
    return [target_logits, draft_logits, drafted, torch.rand(batch, DRAFTED), exponential]


def get_init_inputs():
    return []
