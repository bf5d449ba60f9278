"""From a float or int8 graph to C for a Cortex-M7. Nothing here imports torch."""
