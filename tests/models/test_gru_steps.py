import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ossicle.models.layers.pytorch.gru_steps import gru_states


@settings(max_examples=20)
@given(*[st.integers(1, 9)] * 4)
def test_states_and_gradients_are_pytorchs(steps, rows, channels, units):
    torch.manual_seed(0)
    cell = torch.nn.GRU(channels, units).double()
    x = torch.randn(steps, rows, channels, dtype=torch.double, requires_grad=True)
    ours, theirs = gru_states(cell, x), cell(x)[0]
    torch.testing.assert_close(ours, theirs)
    pull = torch.randn_like(ours)
    torch.testing.assert_close(
        *(torch.autograd.grad(states, [x, *cell.parameters()], pull) for states in (ours, theirs))
    )
