#include "cli/cli.h"

#include "base/suggest.h"
#include "format/options.h"

#include <stdio.h>

static const char usage[] = "Usage: hotstep completion bash|zsh\n"
                            "\n"
                            "Prints a script that completes commands, options, their values and rules.\n"
                            "\n"
                            "Example, for ~/.bashrc: eval \"$(hotstep completion bash)\"\n";

/* The script takes its words from the program's help, and from its refusal of a wrong value. */
static const char script[] =
    "_hotstep() {\n"
    "    local command=${COMP_WORDS[1]} before=${COMP_WORDS[COMP_CWORD-1]} word=${COMP_WORDS[COMP_CWORD]}\n"
    "    local choices= rules='s/^  \\([a-z0-9-]*\\) .*/\\1/p'\n"
    "    case $before in\n"
    "    --format|--by|--sort|--to|--value|--frames|--fail-on)\n"
    "        choices=$(hotstep \"$command\" \"$before\" '?' . 2>&1 | sed 's/.*choose //; s/,\\| or / /g') "
    ";;\n"
    "    --ignore) choices=$(hotstep explain | sed -n \"$rules\") ;;\n"
    "    completion) choices='bash zsh' ;;\n"
    "    --is) choices=\"healthy $(hotstep explain | sed -n \"$rules\")\" ;;\n"
    "    *) if [[ $COMP_CWORD == 1 ]]; then\n"
    "           choices=$(hotstep --help | sed -n 's/^  hotstep \\([a-z]*\\) .*/\\1/p')\n"
    "       elif [[ $word == -* ]]; then\n"
    "           choices=$(hotstep \"$command\" --help 2>&1 | grep -o -e '--[a-z][a-z-]*' | sort -u)\n"
    "       elif [[ $command == explain ]]; then\n"
    "           choices=$(hotstep explain | sed -n \"$rules\")\n"
    "       fi ;;\n"
    "    esac\n"
    "    COMPREPLY=($(compgen -W \"$choices\" -- \"$word\"))\n"
    "}\n"
    "complete -o default -F _hotstep hotstep\n";

int hs_cli_completion(int argc, char **argv, hs_home home) {
    (void)home;
    static const char *const shells[] = {"bash", "zsh"};
    static const char *const preludes[] = {"", "autoload -U +X compinit bashcompinit\n"
                                               "(( $+functions[compdef] )) || compinit\n"
                                               "bashcompinit\n"};
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    hs_error err;
    size_t shell;
    int option = hs_cli_option(argc, argv, ":h", options, &err);
    if (option == 'h')
        fputs(usage, stdout);
    else if (option != -1 || hs_choose("shell", optind < argc ? argv[optind] : "", shells, HS_COUNT(shells),
                                       &shell, &err) != HS_OK)
        return hs_cli_fail(&err);
    else
        printf("%s%s", preludes[shell], script);
    return HS_EXIT_OK;
}
