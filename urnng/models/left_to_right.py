"""A base class for language models that give each next word's probability exactly."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from urnng.batches import Batch
from urnng.compute.jit import Array, host
from urnng.models.abilities import Draw, Generates, LogProbabilities, Sampling, Scores, ScoresWords
from urnng.text.vocabulary import END, START


class LeftToRight(Scores, ScoresWords, Generates):
    """Gives a left-to-right language model the abilities to score, score words and generate.

    A family subclasses both `Network` and this class, and implements two methods. `log_p_words` is
    used for scoring, and for training by the `NextWord` objective. `next_logits` is used for
    generating. The two must describe the same distribution.
    """

    @abstractmethod
    def log_p_words(self, batch: Batch) -> Tensor:
        """Return the log-probability [B, N+1] of each word, given the words before it.

        For a sentence of n words, column n has the log-probability of the end symbol, and later
        columns must be 0. `batch.framed()` gives the ids between the start and end symbols, and
        `batch.within(1)` is the mask of the columns that count.
        """

    @abstractmethod
    def next_logits(self, words: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Read one more word of each sentence. Return the next word's logits [B, V] and a state.

        `words` is [B, 1]. On the first call it holds the start symbol, and `state` is None. Each
        later call gets the state that the call before returned, which may be of any type.
        """

    def word_log_probabilities(self, batch: Batch, beam: int) -> Array:
        return host(self.log_p_words(batch)).astype(np.float64)

    def score(self, batch: Batch, sampling: Sampling) -> LogProbabilities:
        log_p = self.word_log_probabilities(batch, beam=1)
        return LogProbabilities(log_p.sum(1), (log_p[:, :-1] * batch.within()).sum(1))

    def draw(self, count: int, max_length: int, generator: torch.Generator) -> list[Draw | None]:
        words = [torch.full((count, 1), START, device=generator.device)]
        ended, state = torch.zeros_like(words[0], dtype=torch.bool), None
        while len(words) <= max_length + 1 and not ended.all():
            logits, state = self.next_logits(words[-1], state)
            words.append(torch.multinomial(logits.softmax(1), 1, generator=generator))
            ended |= words[-1] == END
        rows = torch.cat(words[1:], dim=1).tolist()
        return [Draw(row[: row.index(END)]) if END in row else None for row in rows]
