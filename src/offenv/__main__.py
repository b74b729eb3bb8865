from offenv.cli.main import main

main()
