"""Where the files that ship with the package are."""

from pathlib import Path

_HERE = Path(__file__).parents[1]
# A wheel has the Hydra configs inside the package, and a checkout has them beside it.
CONF = _HERE / "conf" if (_HERE / "conf").is_dir() else _HERE.with_name("conf")
CUE_WEIGHTS = _HERE / "induction" / "weights.yaml"
_TRAINED = ("english", "english_context", "english_unsupervised", "english_lstm")
MODELS = {name: _HERE / "shipped" / name for name in _TRAINED}
