"""Everything that a model or a refusal shows to its reader, to be searched for secrets."""

import json
import pickle
import traceback


def shown_by_model(fit, folder):
    fit.save(folder / "model.json")
    fit.report(folder / "report.html")
    texts = [str(fit), repr(fit), fit._repr_html_(), repr(fit.notes), json.dumps(fit.to_dict())]
    texts += [repr(fit.request), repr(fit.source), fit.request.command(), fit.request.call()]
    texts += [repr(fit.check().findings), pickle.dumps(fit).decode("latin-1")]
    texts += [(folder / name).read_text("utf-8") for name in ("model.json", "report.html")]
    return "\n".join(texts)


def shown_by_error(error):
    """Links that `from None` hides are followed too, as error trackers do."""
    if error is None:
        return ""
    own = "".join(traceback.format_exception_only(error)) + repr(error)
    return own + shown_by_error(error.__cause__) + shown_by_error(error.__context__)
