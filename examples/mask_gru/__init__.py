"""A noise suppressor in plain PyTorch: from the microphone's log power, a gain for each bin."""

import torch
from torch import Tensor, nn


class MaskGru(nn.Module):
    def __init__(self, inputs: int, outputs: int, memory: int = 96) -> None:
        super().__init__()
        self.bands = nn.Linear(inputs, memory)
        self.norm = nn.LayerNorm(memory)
        self.gru = nn.GRU(memory, memory, num_layers=2, batch_first=True)
        self.gains = nn.Linear(memory, outputs)

    def forward(self, log_power: Tensor) -> Tensor:
        """(batch, hops, inputs) to (batch, hops, outputs)."""
        bands = torch.relu(self.norm(self.bands(log_power / 10)))
        remembered, _ = self.gru(bands)
        return torch.sigmoid(self.gains(remembered))
