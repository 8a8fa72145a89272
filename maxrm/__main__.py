from maxrm.cli.main import main

main()
