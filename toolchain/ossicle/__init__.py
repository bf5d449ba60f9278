"""Speech enhancement for body-conduction wearables, from recordings to measured firmware."""
