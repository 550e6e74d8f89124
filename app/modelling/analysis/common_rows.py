"""The rows on which models are compared, and each model's out-of-sample errors on them."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.data.frame import Layout
from app.data.names import match_name
from app.data.scanning.frame_scan import Chunk
from app.data.scanning.table import Table
from app.data.scanning.table_file import Rows
from app.modelling.analysis.overlap import UNSEEN, training_origins
from app.modelling.analysis.validation import fold_models, left_out_errors
from app.modelling.prediction.grouped import predictor_of
from app.modelling.prediction.inputs import input_frames, outcomes
from app.modelling.prediction.predictor import Predictor
from app.modelling.search.folds import N_FOLDS, forward_cuts
from app.modelling.selection import order_keys
from app.modelling.splitting import choose_cluster_column
from app.modelling.training import Training
from app.regression.cross_validation import Splitter
from app.regression.solvers.penalty import deal_folds
from app.schemas.predict_options import LENIENT

ENOUGH_HELD_OUT = 30


@dataclass(frozen=True, slots=True)
class Entrant:
    """For each row being judged: the training row that it is, if any, and if it is held out."""

    reference: str
    predictor: Predictor
    training: Training | None
    origins: Ints
    held_out: Mask

    @classmethod
    def of(
        cls, reference: str, predictor: Predictor, training: Training | None, dataset: Table
    ) -> Entrant:
        if not training:
            unseen = np.full(dataset.file.n_rows, UNSEEN)
            return cls(reference, predictor, None, unseen, unseen == UNSEEN)
        origins: Ints = training_origins(training, predictor, dataset)
        held_out = origins == UNSEEN
        if dataset.id == training.plan.dataset.id:  # Not the rows that it excluded or dropped
            held_out[:] = False
            held_out[training.selection.test.to_array()] = True
        return cls(reference, predictor, training, origins, held_out)


@dataclass(frozen=True, slots=True)
class CommonRows:
    """`folds` has one for each of `rows`. Going forward, it counts the `cuts` passed."""

    basis: Literal["held_out", "leave_one_out", "cross_validation", "forward"]
    dataset: Table
    rows: Ints
    folds: Ints | None = None
    order_by: str = ""
    cuts: Floats | None = None

    @classmethod
    def choose(cls, entrants: list[Entrant], dataset: Table, among: Rows) -> CommonRows:
        """Prefer rows that all the models held out, unless those are few or lie among the rest."""
        is_held_out = np.logical_and.reduce([e.held_out for e in entrants])
        is_usable = np.logical_and.reduce([e.held_out | (e.origins != UNSEEN) for e in entrants])
        is_usable &= np.isin(np.arange(len(is_usable)), among.to_array(), kind="table")
        is_held_out &= is_usable
        held_out, rows = np.flatnonzero(is_held_out), np.flatnonzero(is_usable)
        if len(held_out) == len(rows):
            return cls("held_out", dataset, held_out)
        trainings = [e.training for e in entrants if e.training]
        sizes = [len(each.selection.test) or ENOUGH_HELD_OUT for each in trainings]
        is_enough = len(held_out) >= min(ENOUGH_HELD_OUT, *sizes)
        if order := next(filter(None, (each.plan.order_by for each in trainings)), None):
            times = order_keys(dataset.file, dataset.get_column(order.name))
            timed = is_usable & ~np.isnan(times)
            latest_seen = times[timed & ~is_held_out].max(initial=-np.inf)
            is_later = is_enough and np.mean(times[held_out] < latest_seen) < 0.1
            if not is_later and (cuts := forward_cuts(times[timed])).size:
                later = np.flatnonzero(timed & (times >= cuts[0]))
                folds = np.searchsorted(cuts, times[later], "right")
                return cls("forward", dataset, later, folds, order.name, cuts)
        if is_enough:
            return cls("held_out", dataset, held_out)
        models = (entrant.predictor.model for entrant in entrants)
        if all(model.is_least_squares and not model.groups for model in models):
            return cls("leave_one_out", dataset, rows)
        return cls("cross_validation", dataset, rows, 1 + _assign_folds(entrants, dataset, rows))

    def errors(self, entrant: Entrant) -> Floats:
        """Return the rows' actual values, and errors that are NaN where a row has none."""
        predictor, model = entrant.predictor, entrant.predictor.model
        origins, found = entrant.origins[self.rows], np.full((2, len(self.rows)), np.nan)
        if not (training := entrant.training) or (entrant.origins == UNSEEN).all():
            return self._predict(predictor, np.ones(len(self.rows), bool))
        if self.folds is not None:
            folds = self._training_folds(training, origins, self.folds)
            wanted = np.unique(self.folds)
            is_forward = self.basis == "forward"
            for fold, refit in fold_models(model, training, folds, wanted, forward=is_forward):
                own = self.folds == fold
                found[:, own] = self._predict(predictor_of(refit), own)
            return found
        if (fresh := origins == UNSEEN).any():
            found[:, fresh] = self._predict(predictor, fresh)
        if (trained := np.flatnonzero(~fresh)).size:
            trained = trained[np.argsort(origins[trained])]
            found[:, trained] = left_out_errors(model, training, origins[trained])
        return found

    def _training_folds(self, training: Training, origins: Ints, folds: Ints) -> Ints:
        """Return a fold for each of the model's training rows. Every refit has fold 0."""
        source = training.plan.dataset
        found = np.zeros(source.file.n_rows, dtype=np.intp)
        if self.cuts is not None and (name := match_name(self.order_by, source.columns)):
            column = source.columns[name]
            if column.type != "category" or source.id == self.dataset.id:  # Ranks do not travel.
                found = np.searchsorted(self.cuts, order_keys(source.file, column), "right")
        found[origins[origins != UNSEEN]] = folds[origins != UNSEEN]
        return training.selection.train.select_from(found)

    def _predict(self, predictor: Predictor, which: Mask) -> Floats:
        targets, rows = predictor.model.targets, Rows(self.rows[which])
        frames = input_frames(predictor, self.dataset, LENIENT, also=targets, rows=rows)
        return np.hstack(frames.scan(partial(_predicted, predictor, frames.layout)))


def _assign_folds(entrants: list[Entrant], dataset: Table, rows: Ints) -> Ints:
    """Return a fold for each row: by the `cluster` of a penalised model, or else at random."""
    for entrant in entrants:
        if not (entrant.training and entrant.predictor.model.penalty):
            continue
        cluster = choose_cluster_column(entrant.training)
        if name := cluster and match_name(cluster, dataset.columns):
            splitter = Splitter.from_clusters(
                dataset.file.read_codes(name)[0][rows], N_FOLDS, seed=0
            )
            if splitter.codes is not None:
                return splitter.codes
    return deal_folds(np.arange(len(rows)), N_FOLDS, seed=0)


def _predicted(predictor: Predictor, layout: Layout, piece: Chunk) -> list[Floats]:
    frame, actual = piece.frame, outcomes(predictor, layout, piece.frame)
    answer = predictor.predict(frame, LENIENT, piece.rows, cautions=False)
    return [np.array([actual, actual - answer.values[0]])]
