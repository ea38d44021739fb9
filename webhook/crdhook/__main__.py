from crdhook.cli.main import main

main(prog_name="crdhook")
