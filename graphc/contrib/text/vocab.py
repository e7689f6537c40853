"""Numbering tokens."""

import operator as _operator
import typing as _t

from graphc._exceptions import BadValueError as _BadValueError

__all__ = ["Vocabulary"]


class Vocabulary:
    """Index 0 is `unknown_token`. Then come `reserved_tokens`, and the tokens of `counter` from the most frequent down.

    At most `most_freq_count` of those are taken, each counted at least `min_freq` times. Ties go by the tokens' order.
    """

    def __init__(
        self,
        counter: _t.Mapping[_t.Any, int] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: _t.Any = "<unk>",
        reserved_tokens: _t.Sequence[_t.Any] | None = None,
    ) -> None:
        special = [unknown_token, *(reserved_tokens or ())]
        if len(set(special)) < len(special):
            raise _BadValueError(f"The unknown and reserved tokens {special} must all differ.")
        if min_freq < 1 or (most_freq_count or 0) < 0:
            raise _BadValueError("min_freq must be at least 1, and most_freq_count must not be negative.")
        if not isinstance(counter, _t.Mapping | None):
            raise TypeError("counter maps tokens to counts; make one with collections.Counter(tokens).")
        counted = [(-n, token) for token, n in (counter or {}).items() if n >= min_freq and token not in special]
        self._reserved_tokens = None if reserved_tokens is None else list(reserved_tokens)
        self._number([*special, *(token for _, token in sorted(counted)[:most_freq_count])])

    def _number(self, tokens: _t.Iterable[_t.Any]) -> None:
        self._idx_to_token = list(tokens)
        self._token_to_idx = {token: index for index, token in enumerate(self._idx_to_token)}

    def __len__(self) -> int:
        return len(self._idx_to_token)

    def __contains__(self, token: _t.Any) -> bool:
        return token in self._token_to_idx

    @property
    def token_to_idx(self) -> dict[_t.Any, int]:
        return self._token_to_idx

    @property
    def idx_to_token(self) -> list[_t.Any]:
        return self._idx_to_token

    @property
    def unknown_token(self) -> _t.Any:
        return self._idx_to_token[0]

    @property
    def reserved_tokens(self) -> list[_t.Any] | None:
        return self._reserved_tokens

    def to_indices(self, tokens: _t.Any) -> _t.Any:
        """The index of a token, or of each in a list. An unknown one gets 0."""
        if isinstance(tokens, list):
            return [self._token_to_idx.get(token, 0) for token in tokens]
        return self._token_to_idx.get(tokens, 0)

    def to_tokens(self, indices: _t.Any) -> _t.Any:
        """The token of an index, or of each in a list."""
        if isinstance(indices, list):
            return [self.to_tokens(index) for index in indices]
        if not 0 <= _operator.index(indices) < len(self):
            raise _BadValueError(f"The index {indices} is out of range for {len(self)} tokens.")
        return self._idx_to_token[indices]
