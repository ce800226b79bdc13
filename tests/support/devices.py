"""The torch devices that this machine has."""

import torch

TORCH_DEVICES = ["torch-cpu", *["cuda"] * torch.cuda.is_available()]

torch.set_num_threads(1)  # on matrices this small, more threads only wait for each other
