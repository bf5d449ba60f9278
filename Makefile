# make deploy [BOARD=nucleo-h753zi] [MODEL=launet-v2] [EMULATE=1] [LIVE=1] [WIRING=taps] [DATA=...] [NOISE=...]
# make test
# make crosscheck [MODELS='duet launet-v2']
# make bench [TFLITE=folder] [IMPORTS=folder] [UPDATE=1]
# Each first installs what it needs. `make setup` installs every extra.

MODEL ?= launet-v2

# Settings reach the shell unexpanded, through the environment, so any character in a path stays text.
MAKEOVERRIDES :=
SETTINGS := BOARD MODEL EMULATE LIVE WIRING DATA NOISE SENSOR BODY_CHANNEL STEPS BATCH PRUNE BACKEND OPTIMISE PORT OUT TFLITE MODELS
$(foreach name,$(SETTINGS),$(eval override export $(name) := $$(value $(name))))
option = $${$(1):+"$(2)=$$$(1)"}

BIN := .venv/bin
TEST_TOOLS := clang-format:clang-format cmake:cmake g++:g++ llvm-mca:llvm clang:clang qemu-system-arm:qemu-system-arm \
	pulseaudio:pulseaudio

.PHONY: deploy test lint crosscheck bench setup test-setup clean

# PyTorch is most of a full install, and only training needs it.
deploy:
	@EXTRAS=scores,tflite$${DATA:+,train} scripts/setup.sh
	@$(BIN)/ossicle deploy $(if $(filter-out 0 no false,$(EMULATE)),--emulate) \
		$(if $(filter-out 0 no false,$(LIVE)),--live) $(call option,WIRING,--wiring) \
		$(call option,BOARD,--board) $(call option,PORT,--port) \
		$(call option,DATA,--data) $(call option,NOISE,--noise) $(call option,SENSOR,--sensor) \
		$(call option,BODY_CHANNEL,--body-channel) $(call option,STEPS,--steps) $(call option,BATCH,--batch) \
		$(call option,PRUNE,--prune) $(call option,BACKEND,--backend) \
		$(call option,OPTIMISE,--optimise) $(call option,OUT,--out) \
		-- "$$MODEL"

# The tests compile all C, for the chip and for the host, with warnings as errors.
test: lint
	$(BIN)/pytest

lint: test-setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	find firmware toolchain tests -name '*.[ch]' -exec clang-format --dry-run --Werror {} +

crosscheck:
	@EXTRAS=scores scripts/setup.sh
	@scripts/setup_renode.sh
	@$(BIN)/python scripts/crosscheck.py $$MODELS

bench: setup
	@$(BIN)/python scripts/bench.py $(if $(UPDATE),--update-docs) $${TFLITE:+"$$TFLITE"} $${IMPORTS:+--imports "$$IMPORTS"}

setup:
	@EXTRAS=all scripts/setup.sh

test-setup:
	@EXTRAS=all scripts/setup.sh $(TEST_TOOLS)
	@HF_HUB_ETAG_TIMEOUT=300 $(BIN)/python scripts/fetch_test_recogniser.py

clean:
	rm -rf build dist
