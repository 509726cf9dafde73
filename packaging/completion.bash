# Completes the xjit command in bash, or in zsh after bashcompinit. The flags come from its own --help.
_xjit() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} choices=""
    if ((COMP_CWORD == 1)); then
        choices="run compile bench explain compare dump devices doctor cache --help --version"
    elif [[ $word == -* ]]; then
        choices=$("${COMP_WORDS[0]}" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE -- '--[a-z-]+' | sort -u)
    else
        case $before in
        -d | --device) choices="auto cpu cuda interp" ;;
        --fusion) choices="none elementwise reduce full forced" ;;
        --precision) choices="full ieee f64 tf32 bf16 f16 bf16x3 bf16x6 tf32x3 f16x3 e4m3 e5m2 int8 mxfp8 mxfp4" ;;
        --math) choices="strict fast" ;;
        --compute) choices="f16 bf16 f32 f64" ;;
        --stage) choices="graph optimized plan llvm asm ptx" ;;
        --target) choices="host x86-64 x86-64-v2 x86-64-v3 x86-64-v4 sm_61 sm_70 sm_75 sm_80 sm_86 sm_89 sm_90" ;;
        cache) choices="show clear" ;;
        esac
    fi
    # Only the last item of a list is completed. With no choices, the shell offers files.
    # shellcheck disable=SC2207
    COMPREPLY=($(compgen -P "${word%"${word##*,}"}" -W "$choices" -- "${word##*,}"))
}
complete -o default -F _xjit xjit
