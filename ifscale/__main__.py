from ifscale.cli.main import run

run()
