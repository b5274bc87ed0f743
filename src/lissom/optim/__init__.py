"""Optimisers and learning-rate schedules, named and behaving as in `torch.optim`."""

from lissom.optim import lr_scheduler
from lissom.optim.adam import Adam, AdamW, SparseAdam
from lissom.optim.optimizer import Optimizer
from lissom.optim.rms import Adagrad, RMSprop
from lissom.optim.sgd import SGD

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "SparseAdam", "lr_scheduler"]
