{
  "variables": {
    "werror%": "<!(node -p \"process.env.HOTRAIL_WERROR ? 1 : 0\")",
    "portable_link%": "<!(node native/compat/is-portable-link.cjs)"
  },
  "targets": [
    {
      "target_name": "hotrail",
      "sources": [
        "<!@(node -p \"fs.readdirSync('native', {recursive: true}).filter(f => /^(kernels|binding).*[.]cc$/.test(f)).map(f => 'native/' + f.replaceAll(path.sep, '/')).join(' ')\")"
      ],
      "include_dirs": ["native", "<!(node -p \"require('node-addon-api').include_dir\")"],
      "defines": ["NAPI_VERSION=9", "NAPI_CPP_EXCEPTIONS", "NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS", "NODE_ADDON_API_CPP_EXCEPTIONS_ALL"],
      "cflags_cc!": ["-fno-exceptions", "-std=gnu++17"],
      "cflags_cc": ["-std=c++20", "-O3", "-Wall", "-Wextra", "-fvisibility=hidden"],
      "xcode_settings": {
        "CLANG_CXX_LANGUAGE_STANDARD": "c++20",
        "GCC_ENABLE_CPP_EXCEPTIONS": "YES",
        "MACOSX_DEPLOYMENT_TARGET": "13.3"
      },
      "msvs_settings": {"VCCLCompilerTool": {"ExceptionHandling": 1, "AdditionalOptions": ["/std:c++20"]}},
      "conditions": [
        ["werror==1", {"cflags_cc": ["-Werror"]}],
        ["portable_link==1", {
          "sources": ["native/compat/glibc.cc"],
          "ldflags": [
            "-static-libstdc++",
            "-Wl,-z,nodelete,--gc-sections,--version-script=../native/compat/exports.map",
            "-Wl,--wrap=pthread_create,--wrap=pthread_join,--wrap=arc4random,--wrap=__libc_single_threaded"
          ]
        }]
      ]
    }
  ]
}
