from boutline.cli.main import main

main()
