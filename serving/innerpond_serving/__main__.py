from innerpond_serving.cli.main import main

main()
