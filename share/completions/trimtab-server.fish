# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_trimtab_server_global_optspecs
    string join \n h/help V/version
end

function __fish_trimtab_server_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_trimtab_server_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_trimtab_server_using_subcommand
    set -l cmd (__fish_trimtab_server_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c trimtab-server -n "__fish_trimtab_server_needs_command" -s h -l help -d 'Print help'
complete -c trimtab-server -n "__fish_trimtab_server_needs_command" -s V -l version -d 'Print version'
complete -c trimtab-server -n "__fish_trimtab_server_needs_command" -f -a "serve" -d 'Take reports, and serve the dashboard and the API'
complete -c trimtab-server -n "__fish_trimtab_server_needs_command" -f -a "backup" -d 'Copy the database, also while a server is using it'
complete -c trimtab-server -n "__fish_trimtab_server_needs_command" -f -a "migrate" -d 'Copy a stopped server\'s SQLite database and tokens into an empty PostgreSQL database'
complete -c trimtab-server -n "__fish_trimtab_server_needs_command" -f -a "test-alert" -d 'Send a test message to each target of alerts, and say which have accepted it'
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l repo -d 'The fleet repo: https, http, ssh or a local path' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l fleet -d 'What `trimtab id` prints' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l branch -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l listen -d 'HOST:PORT' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l data -d 'Where to keep the database and the repo\'s cache' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l database -d 'PostgreSQL, which several servers can share, in place of SQLite: postgres://USER:PASSWORD@HOST/NAME' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l poll -d 'Time between looks at the repo' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l token-file -d 'A token for the repo, over HTTP' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l ssh-key -d 'A private key for the repo, over SSH' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l known-hosts -d 'Accept only these SSH host keys' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l tls-cert -d 'Speak HTTPS with this PEM certificate chain, which is read again when it changes' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l tls-key -d 'Its private key' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l trusted-proxy -d 'Believe X-Forwarded-For from this IP address, or from a network such as 10.0.0.0/24. Repeatable' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l session-age -d 'How long a browser stays signed in' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l hint-rate -d 'How many devices to tell of a commit each second' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l alert-url -d 'Post here when a rollout halts, or devices escalate or go silent. Repeat it for more targets. SHAPE is slack, teams, discord, google-chat, ntfy, alertmanager, json or json-with-endings' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l adviser-url -d 'An OpenAI-compatible API, up to and with its /v1. It is sent gaps, their history and log lines' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l adviser-model -d 'The model to ask there' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l adviser-key-file -d 'Its API key, unless that is in TRIMTAB_ADVISER_KEY or it needs none' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l adviser-threshold -d 'Ask about gaps with at least this score' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l adviser-budget -d 'The most requests in any 24 h' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l adviser-timeout -d 'How long one answer may take' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l oidc-issuer -d 'The issuer URL of an OpenID Connect provider' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l oidc-client-id -d 'The id under which the provider knows this server' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l oidc-secret-file -d 'The client\'s secret, unless that is in TRIMTAB_OIDC_SECRET or it has none' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l oidc-public-url -d 'This server\'s address in a browser. Register URL/sign-in/callback with the provider' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l oidc-role -d 'Give a group a role, as in admin:it. With a match, as in support,site=oslo:helpdesk, only for those devices. Repeatable' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l oidc-groups-claim -d 'The claim that lists a person\'s groups' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l oidc-name-claim -d 'The claim that names a person, in place of the verified email address or else the subject. People must not be able to change it' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l oidc-scope -d 'A scope to ask for beside openid and email, such as groups. Repeatable' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -l mirror -d 'Serve the branch to enrolled devices, so that they need no credential for the repo'
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand serve" -s h -l help -d 'Print help'
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand backup" -l data -d 'The server\'s folder' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand backup" -s h -l help -d 'Print help'
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand migrate" -l data -d 'The server\'s folder' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand migrate" -l database -d 'postgres://USER:PASSWORD@HOST/NAME' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand migrate" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand migrate" -s h -l help -d 'Print help'
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand test-alert" -l alert-url -d 'Post here when a rollout halts, or devices escalate or go silent. Repeat it for more targets. SHAPE is slack, teams, discord, google-chat, ntfy, alertmanager, json or json-with-endings' -r
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand test-alert" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab-server -n "__fish_trimtab_server_using_subcommand test-alert" -s h -l help -d 'Print help'
