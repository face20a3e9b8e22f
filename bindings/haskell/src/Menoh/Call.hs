-- | Calling the C library: arguments in, results and exceptions out.
module Menoh.Call
  ( Error (..)
  , call
  , fetch
  , own
  , withName
  , withPath
  , withInts
  , toInt32
  ) where

import Control.Concurrent (rtsSupportsBoundThreads, runInBoundThread)
import Control.Exception (Exception, mask_, throwIO)
import Control.Monad (unless)
import Data.Maybe (fromMaybe)
import Foreign
import Foreign.C (CString)
import qualified GHC.Foreign as Encoded
import GHC.IO.Encoding (TextEncoding, getFileSystemEncoding)
import GHC.IO.Encoding.Failure (CodingFailureMode (RoundtripFailure))
import GHC.IO.Encoding.UTF8 (mkUTF8)

import Menoh.Base

-- | What the functions of this package throw: one constructor for each error code, with the
-- library's message.
data Error
  = ErrorStdError String
  | ErrorUnknownError String
  | ErrorInvalidFilename String
  | ErrorONNXParseError String
  | ErrorInvalidDType String
  | ErrorInvalidAttributeType String
  | ErrorUnsupportedOperatorAttribute String
  | ErrorDimensionMismatch String
  | ErrorVariableNotFound String
  | ErrorIndexOutOfRange String
  | ErrorJSONParseError String
  | ErrorInvalidBackendName String
  | ErrorUnsupportedOperator String
  | ErrorFailedToConfigureOperator String
  | ErrorBackendError String
  | ErrorSameNamedVariableAlreadyExist String
  | UnsupportedInputDims String
  | SameNamedParameterAlreadyExist String
  | SameNamedAttributeAlreadyExist String
  | InvalidBackendConfigError String
  | InputNotFoundError String
  | OutputNotFoundError String
  | ErrorUnsupportedONNXOpsetVersion String
  deriving (Eq, Ord, Show, Read)

instance Exception Error

constructors :: [(MenohErrorCode, String -> Error)]
constructors =
  [ (menohErrorCodeStdError, ErrorStdError)
  , (menohErrorCodeUnknownError, ErrorUnknownError)
  , (menohErrorCodeInvalidFilename, ErrorInvalidFilename)
  , (menohErrorCodeOnnxParseError, ErrorONNXParseError)
  , (menohErrorCodeInvalidDtype, ErrorInvalidDType)
  , (menohErrorCodeInvalidAttributeType, ErrorInvalidAttributeType)
  , (menohErrorCodeUnsupportedOperatorAttribute, ErrorUnsupportedOperatorAttribute)
  , (menohErrorCodeDimensionMismatch, ErrorDimensionMismatch)
  , (menohErrorCodeVariableNotFound, ErrorVariableNotFound)
  , (menohErrorCodeIndexOutOfRange, ErrorIndexOutOfRange)
  , (menohErrorCodeJsonParseError, ErrorJSONParseError)
  , (menohErrorCodeInvalidBackendName, ErrorInvalidBackendName)
  , (menohErrorCodeUnsupportedOperator, ErrorUnsupportedOperator)
  , (menohErrorCodeFailedToConfigureOperator, ErrorFailedToConfigureOperator)
  , (menohErrorCodeBackendError, ErrorBackendError)
  , (menohErrorCodeSameNamedVariableAlreadyExist, ErrorSameNamedVariableAlreadyExist)
  , (menohErrorCodeUnsupportedInputDims, UnsupportedInputDims)
  , (menohErrorCodeSameNamedParameterAlreadyExist, SameNamedParameterAlreadyExist)
  , (menohErrorCodeSameNamedAttributeAlreadyExist, SameNamedAttributeAlreadyExist)
  , (menohErrorCodeInvalidBackendConfigError, InvalidBackendConfigError)
  , (menohErrorCodeInputNotFoundError, InputNotFoundError)
  , (menohErrorCodeOutputNotFoundError, OutputNotFoundError)
  , (menohErrorCodeUnsupportedOnnxOpsetVersion, ErrorUnsupportedONNXOpsetVersion)
  ]

-- | The message belongs to an OS thread, so the call must not move to another before reading it.
call :: IO MenohErrorCode -> IO ()
call function = onOneThread $ do
  code <- function
  unless (code == menohErrorCodeSuccess) $ do
    message <- Encoded.peekCString utf8 =<< menoh_get_last_error_message
    throwIO $ fromMaybe ErrorUnknownError (lookup code constructors) message
  where
    onOneThread = if rtsSupportsBoundThreads then runInBoundThread else id

-- | For a function that writes its result through its last argument.
fetch :: Storable a => (Ptr a -> IO MenohErrorCode) -> IO a
fetch function = alloca $ \result -> call (function result) >> peek result

-- | For one whose result is a new handle.
own :: FinalizerPtr a -> (Ptr (Ptr a) -> IO MenohErrorCode) -> IO (ForeignPtr a)
own delete function = mask_ $ newForeignPtr delete =<< fetch function

utf8 :: TextEncoding
utf8 = mkUTF8 RoundtripFailure

withText :: TextEncoding -> String -> (CString -> IO a) -> IO a
withText encoding text use
  | '\0' `elem` text = throwIO $ ErrorStdError $ show text ++ " holds a NUL character. Remove it."
  | otherwise = Encoded.withCString encoding text use

-- | ONNX's names are UTF-8, whatever the locale.
withName :: String -> (CString -> IO a) -> IO a
withName = withText utf8

withPath :: FilePath -> (CString -> IO a) -> IO a
withPath path use = getFileSystemEncoding >>= \encoding -> withText encoding path use

toInt32 :: Int -> IO Int32
toInt32 number = maybe (throwIO tooLarge) pure (toIntegralSized number)
  where
    tooLarge = ErrorStdError $ show number ++ " does not fit Menoh's 32 bits. Use a smaller number."

withInts :: [Int] -> (Int32 -> Ptr Int32 -> IO a) -> IO a
withInts numbers use = do
  narrowed <- mapM toInt32 numbers
  withArrayLen narrowed (use . fromIntegral)
