"""The attributes by which the maketables package reads a fit, to write Word and Typst tables."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from fitline.lazy import lazy
from fitline.output.description import clusters_of, first_stage_statistics
from fitline.results.contract import ResultContract

if TYPE_CHECKING:
    import pandas

# From the names that maketables uses to ours. Any other key is looked up in `stats` as it is.
_COLUMNS = {"b": "estimate", "se": "std_error", "t": "t", "p": "p"}
_COLUMNS |= {"ci95l": "ci_low", "ci95u": "ci_high"}
_STATISTICS = {
    "N": "n",
    "r2_within": "within_r2",
    "adj_r2_within": "adj_within_r2",
    "ll": "loglik",
    "fvalue": "robust_f",
    "f_pvalue": "robust_f_p",
}


class MakeTables(ResultContract):
    @abstractmethod
    def to_dict(self, check: bool = True) -> dict[str, Any]: ...

    @lazy
    def _published(self) -> dict[str, Any]:
        return self.to_dict(check=False)

    @property
    def __maketables_coef_table__(self) -> "pandas.DataFrame":
        try:
            import pandas  # maketables brings it
        except ImportError as absent:  # so that listing a fit's members does not fail
            raise AttributeError("maketables needs pandas, which is not installed.") from absent

        terms = [term for term in self._published["terms"] if term["estimate"] is not None]
        columns = {theirs: [term[ours] for term in terms] for theirs, ours in _COLUMNS.items()}
        index = pandas.Index([term["term"] for term in terms], name="Coefficient")
        return pandas.DataFrame(columns, index, dtype=float)

    def __maketables_stat__(self, key: str) -> float | str | None:
        found = self._published
        if key == "n_clusters":
            return _one_or_several(list(clusters_of(found).values()), "{:,}")
        if key == "fstat_1st":
            return _one_or_several(list(first_stage_statistics(found).values()), "{:.3f}")
        if key == "se_type":
            kind, clusters = (found["errors"] or {}).get("kind"), clusters_of(found)
            return f"{kind} by {', '.join(clusters)}" if clusters else kind
        return found["stats"].get(_STATISTICS.get(key, key))

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        usual = ("N", "se_type", "n_clusters", "r2", "r2_within", "pseudo_r2", "fstat_1st")
        return [key for key in usual if self.__maketables_stat__(key) is not None]

    @property
    def __maketables_depvar__(self) -> str:
        return self.response

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(self._published.get("absorbed", {})) or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, str | None]:
        kind = (self._published["errors"] or {}).get("kind")
        return {"vcov_type": kind, "clustervar": "+".join(clusters_of(self._published)) or None}


def _one_or_several(values: list[Any], form: str) -> float | str | None:
    known = [value for value in values if value is not None]
    return known[0] if len(known) == 1 else "; ".join(map(form.format, known)) or None
