from pydoa.cli import main

main(prog_name="pydoa")
