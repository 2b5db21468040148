attempt:
	@bash $(dir $(MAKEFILE_LIST))attempt.sh $(WHAT)
