"""torch's TensorBoard writer."""

from torch.utils.tensorboard import SummaryWriter

from registry import Registrar
from snapshot.adapters.tensorboard.writer import adapt_writer

adapt_writer(Registrar("snapshot.tensorboard"), SummaryWriter, folder="log_dir")
